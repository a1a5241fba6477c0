# Tables 2 and 3 of the hiding paper. The small budget scores the shipped models alone, as the
# attacks need whole pictures.
#   redjax study hiding_attacks data.path=DATA/photos scoring.data.path=DATA/kodak
title: The secret's PSNR under attack
note: Not found is 0 dB. Published figures are from Tables 2 and 3 of Li et al. 2024, on other images.
preset: dra_paper
metrics:
  - attacks.noise 1.psnr
  - attacks.noise 2.55.psnr
  - attacks.noise 5.psnr
  - attacks.noise 10.psnr
  - attacks.salt and pepper 0.01.psnr
  - attacks.salt and pepper 0.05.psnr
  - attacks.salt and pepper 0.1.psnr
  - attacks.salt and pepper 0.2.psnr
  - attacks.mask a quarter.psnr
  - attacks.mask half.psnr
  - attacks.mask three quarters.psnr
  - attacks.mask the centre.psnr
  - attacks.pca 108.psnr
  - attacks.pca 91.psnr
  - attacks.pca 58.psnr
  - attacks.pca 22.psnr
  - attacks.jpeg 90.psnr
  - attacks.jpeg 75.psnr
models:
  dra: {load: dra}
  dra_robust: {load: dra_robust}
  dra_paper: {}
published:
  attacks.noise 2.55.psnr: {dra_paper: 28.33}
  attacks.salt and pepper 0.01.psnr: {dra_paper: 28.92}
  attacks.salt and pepper 0.05.psnr: {dra_paper: 28.33}
  attacks.salt and pepper 0.1.psnr: {dra_paper: 27.46}
  attacks.salt and pepper 0.2.psnr: {dra_paper: 26.18}
  attacks.mask a quarter.psnr: {dra_paper: 21.86}
  attacks.mask half.psnr: {dra_paper: 19.64}
  attacks.mask three quarters.psnr: {dra_paper: 14.21}
  attacks.mask the centre.psnr: {dra_paper: 22.2}
  attacks.pca 108.psnr: {dra_paper: 28.62}
  attacks.pca 91.psnr: {dra_paper: 27.87}
  attacks.pca 58.psnr: {dra_paper: 26.96}
  attacks.pca 22.psnr: {dra_paper: 25.59}
small:
  models:
    dra: {load: dra}
    dra_robust: {load: dra_robust}
