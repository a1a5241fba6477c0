# Table IV of the RED-Net paper, whose row for RED-Net repeats the spatial one and is left out.
#   redjax study jpeg data.path=DATA/xray
title: JPEG quality 75
note: Published figures are from Table IV of Chen et al. 2023, on other images and an unnamed embedder.
preset: rednet_paper
embedders: [juniward]
payloads: [0.1, 0.2, 0.3, 0.4, 0.5]
settings:
  calibrate: false
models:
  DCTR: {model.name: dctr}
  PNet: {model.name: pnet}
  VNet: {model.name: vnet}
  UCNet: {model.name: ucnet}
  RED-Net: {model.name: rednet}
  rednet_lite: {model.name: rednet_lite, refit: true}
published:
  p_e:
    DCTR: {0.1: 0.2133, 0.2: 0.1638, 0.3: 0.0995, 0.4: 0.0763, 0.5: 0.0812}
    PNet: {0.1: 0.1789, 0.2: 0.1282, 0.3: 0.0694, 0.4: 0.0537, 0.5: 0.0451}
    VNet: {0.1: 0.1958, 0.2: 0.1471, 0.3: 0.0893, 0.4: 0.0575, 0.5: 0.0529}
    UCNet: {0.1: 0.1025, 0.2: 0.0338, 0.3: 0.0154, 0.4: 0.0102, 0.5: 0.0063}
small:
  preset: rednet
  payloads: [0.2, 0.4, 0.8]
  train_payloads: [0.8]
  settings:
    steps: 800
    validate_every: 800
    val_images: 50
    model.width: 0.25
    optimizer.learning_rate: 4e-3
    stego.curriculum: [1.4, 1.1]
    data.limit: 150
