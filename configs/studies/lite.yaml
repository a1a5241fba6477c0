# Our own detector beside the best feature set, on the same images.
#   redjax study lite data.path=DATA/xray
title: rednet_lite and maxSRMd2
preset: rednet_lite
embedders: [suniward]
payloads: [0.2, 0.4]
settings:
  calibrate: false
  steps: 50000
  validate_every: 5000
  stego.draws: 2
models:
  maxSRMd2: {model.name: maxsrmd2, stego.draws: 1}
  rednet_lite: {}
  xray: {load: xray}
small:
  settings:
    steps: 4000
    val_images: 50
    data.limit: 500
