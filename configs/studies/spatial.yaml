# Table II of the RED-Net paper, with our own detector beside it.
#   redjax study spatial data.path=DATA/xray
title: Spatial domain
note: Published figures are from Table II of Chen et al. 2023, on other images and an unnamed embedder.
preset: rednet_paper
embedders: [suniward]
payloads: [0.1, 0.2, 0.3, 0.4, 0.5]
settings:
  calibrate: false
models:
  maxSRMd2: {model.name: maxsrmd2}
  PSRM: {model.name: psrm}
  SRNet: {model.name: srnet}
  CvT: {model.name: cvt}
  RED-Net: {model.name: rednet}
  rednet_lite: {model.name: rednet_lite, refit: true}
published:
  p_e:
    maxSRMd2: {0.1: 0.1160, 0.2: 0.0163, 0.3: 0.0048, 0.4: 0.0059, 0.5: 0.0042}
    PSRM: {0.1: 0.1383, 0.2: 0.0567, 0.3: 0.0303, 0.4: 0.0032, 0.5: 0.0114}
    SRNet: {0.1: 0.0961, 0.2: 0.0412, 0.3: 0.0068, 0.4: 0.0041, 0.5: 0.023}
    CvT: {0.1: 0.1314, 0.2: 0.0697, 0.3: 0.0328, 0.4: 0.0244, 0.5: 0.0238}
    RED-Net: {0.1: 0.0732, 0.2: 0.0154, 0.3: 0.0045, 0.4: 0.0025, 0.5: 0.0010}
small:
  preset: rednet
  payloads: [0.1, 0.2, 0.4]
  train_payloads: [0.4]
  settings:
    steps: 800
    validate_every: 800
    val_images: 50
    model.width: 0.25
    optimizer.learning_rate: 4e-3
    data.limit: 150
  models:
    maxSRMd2: {model.name: maxsrmd2}
    PSRM: {model.name: psrm, model.width: 0.02}
    SRNet: {model.name: srnet}
    CvT: {model.name: cvt}
    RED-Net: {model.name: rednet}
    rednet_lite: {model.name: rednet_lite, refit: true}
