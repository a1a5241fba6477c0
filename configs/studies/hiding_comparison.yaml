# Table 5 of the hiding paper. The methods that redjax does not have are only cited.
# The first four rows start from random weights with one recipe, and need a GPU to learn. So the small
# budget trains none of them. The shipped `dra_paper` had another start: its linear path.
#   redjax study hiding_comparison data.path=DATA/photos scoring.data.path=DATA/kodak budget=full
title: Hiding networks
note: Published and cited figures are from Table 5 of Li et al. 2024, on other images.
preset: dra_paper_literal
metrics: [container.psnr, container.ssim, secret.psnr, secret.ssim, flat_patch.psnr]
scoring:
  scored_attacks: none
models:
  Baluja: {preset: baluja}
  ISN: {preset: isn}
  HiNet: {preset: hinet}
  dra_paper_literal: {preset: dra_paper_literal}
  dra_paper: {load: dra_paper}
published:
  container.psnr: {Baluja: 36.49, ISN: 39.28, CAE: 40.40, ResCNN: 35.77, GFR-Net: 38.65, Resen-Hi-Net: 40.13, dra_paper: 40.67}
  container.ssim: {Baluja: 0.955, ISN: 0.977, CAE: 0.992, ResCNN: 0.977, GFR-Net: 0.963, Resen-Hi-Net: 0.983, dra_paper: 0.993}
  secret.psnr: {Baluja: 30.56, ISN: 40.42, CAE: 38.49, ResCNN: 34.25, GFR-Net: 31.29, Resen-Hi-Net: 34.25, dra_paper: 37.43}
  secret.ssim: {Baluja: 0.943, ISN: 0.985, CAE: 0.990, ResCNN: 0.951, GFR-Net: 0.934, Resen-Hi-Net: 0.951, dra_paper: 0.981}
small:
  models:
    dra_paper: {load: dra_paper}
