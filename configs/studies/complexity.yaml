# Table VIII of the RED-Net paper. It needs no images and no training.
#   redjax study complexity
title: Complexity at 256 px
note: Published counts are from Table VIII of Chen et al. 2023.
measure: complexity
metrics: [parameters, gflops, images_per_s]
models:
  SRNet: {model.name: srnet}
  PNet: {model.name: pnet}
  VNet: {model.name: vnet}
  CvT: {model.name: cvt}
  UCNet: {model.name: ucnet}
  Ye-Net: {model.name: yenet}
  RED-Net: {model.name: rednet}
  rednet_lite: {model.name: rednet_lite}
published:
  parameters:
    SRNet: 4779618
    PNet: 31882
    VNet: 302698
    CvT: 1117296
    UCNet: 51434498
    RED-Net: 4790895
