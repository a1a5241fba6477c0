# Table VI of the RED-Net paper. The instance norm goes with SIEM.
#   redjax study ablation data.path=DATA/xray
title: RED-Net's modules
note: Published figures are from Table VI of Chen et al. 2023, on other images and an unnamed embedder.
preset: rednet_paper
embedders: [suniward]
payloads: [0.1, 0.2, 0.3, 0.4, 0.5]
settings:
  calibrate: false
models:
  DS-Net: {model.name: srnet}
  With SIEM: {model.sidm: false}
  With SIDM: {model.siem: false, model.instance_norm: false}
  RED-Net: {}
published:
  p_e:
    DS-Net: {0.1: 0.0987, 0.2: 0.0377, 0.3: 0.0117, 0.4: 0.0072, 0.5: 0.0048}
    With SIEM: {0.1: 0.0946, 0.2: 0.0246, 0.3: 0.0083, 0.4: 0.0054, 0.5: 0.0016}
    With SIDM: {0.1: 0.0869, 0.2: 0.0297, 0.3: 0.0069, 0.4: 0.0045, 0.5: 0.0019}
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
