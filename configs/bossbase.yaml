# BOSSBase 1.01 as it is downloaded (1.pgm to 10000.pgm), scaled from 512 to 256 px. Its
# photographs are far harder than X-rays, so it trains for longer and wants a GPU.
#   python train.py bossbase data.path=DOWNLOAD
base: rednet
steps: 100000
batch_size: 32
crop: 256
validate_every: 5000
data:
  include: "*.pgm"
  resize: 256
  resize_filter: bicubic
