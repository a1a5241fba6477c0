# NIH ChestX-ray14 as it is downloaded (images/, or images_001/images/ and so on), scaled from
# 1024 to 256 px and split by the patient number that starts each name.
#   python train.py chestxray14 data.path=DOWNLOAD
base: rednet
data:
  include: "*.png"
  resize: 256
  resize_filter: bilinear
