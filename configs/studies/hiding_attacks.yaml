# Tables 2 and 3 of the hiding paper, for the shipped models. Each row's folder gets its figures.
#   redjax study hiding_attacks data.path=DATA/kodak
title: The secret under attack
note: Not found is 0 dB. Published figures are from Tables 2 and 3 of Li et al. 2024, on other images.
preset: dra_paper
metrics:
  - attacks.noise 1.psnr
  - attacks.noise 2.55.psnr
  - attacks.noise 5.psnr
  - attacks.noise 10.psnr
  - attacks.noise 12.75.psnr
  - attacks.noise 25.5.psnr
  - attacks.noise 51.psnr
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
  - attacks.noise 1.ssim
  - attacks.noise 2.55.ssim
  - attacks.noise 5.ssim
  - attacks.noise 10.ssim
  - attacks.noise 12.75.ssim
  - attacks.noise 25.5.ssim
  - attacks.noise 51.ssim
  - attacks.salt and pepper 0.01.ssim
  - attacks.salt and pepper 0.05.ssim
  - attacks.salt and pepper 0.1.ssim
  - attacks.salt and pepper 0.2.ssim
  - attacks.mask a quarter.ssim
  - attacks.mask half.ssim
  - attacks.mask three quarters.ssim
  - attacks.mask the centre.ssim
  - attacks.pca 108.ssim
  - attacks.pca 91.ssim
  - attacks.pca 58.ssim
  - attacks.pca 22.ssim
  - attacks.jpeg 90.ssim
  - attacks.jpeg 75.ssim
  - attacks.noise 1.mse
  - attacks.noise 2.55.mse
  - attacks.noise 5.mse
  - attacks.noise 10.mse
  - attacks.noise 12.75.mse
  - attacks.noise 25.5.mse
  - attacks.noise 51.mse
  - attacks.salt and pepper 0.01.mse
  - attacks.salt and pepper 0.05.mse
  - attacks.salt and pepper 0.1.mse
  - attacks.salt and pepper 0.2.mse
  - attacks.mask a quarter.mse
  - attacks.mask half.mse
  - attacks.mask three quarters.mse
  - attacks.mask the centre.mse
  - attacks.pca 108.mse
  - attacks.pca 91.mse
  - attacks.pca 58.mse
  - attacks.pca 22.mse
  - attacks.jpeg 90.mse
  - attacks.jpeg 75.mse
  - attacks.noise 1.ape
  - attacks.noise 2.55.ape
  - attacks.noise 5.ape
  - attacks.noise 10.ape
  - attacks.noise 12.75.ape
  - attacks.noise 25.5.ape
  - attacks.noise 51.ape
  - attacks.salt and pepper 0.01.ape
  - attacks.salt and pepper 0.05.ape
  - attacks.salt and pepper 0.1.ape
  - attacks.salt and pepper 0.2.ape
  - attacks.mask a quarter.ape
  - attacks.mask half.ape
  - attacks.mask three quarters.ape
  - attacks.mask the centre.ape
  - attacks.pca 108.ape
  - attacks.pca 91.ape
  - attacks.pca 58.ape
  - attacks.pca 22.ape
  - attacks.jpeg 90.ape
  - attacks.jpeg 75.ape
models:
  dra_paper: {load: dra_paper}
  Its linear path alone: {load: dra_paper, model.learned: false}
  dra: {load: dra}
  dra_robust: {load: dra_robust}
published:
  attacks.noise 2.55.psnr: {dra_paper: 28.33}
  attacks.noise 12.75.psnr: {dra_paper: 27.23}
  attacks.noise 25.5.psnr: {dra_paper: 26.54}
  attacks.noise 51.psnr: {dra_paper: 25.2}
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
  attacks.noise 2.55.ssim: {dra_paper: 0.793}
  attacks.noise 12.75.ssim: {dra_paper: 0.795}
  attacks.noise 25.5.ssim: {dra_paper: 0.789}
  attacks.noise 51.ssim: {dra_paper: 0.786}
  attacks.salt and pepper 0.01.ssim: {dra_paper: 0.792}
  attacks.salt and pepper 0.05.ssim: {dra_paper: 0.785}
  attacks.salt and pepper 0.1.ssim: {dra_paper: 0.792}
  attacks.salt and pepper 0.2.ssim: {dra_paper: 0.761}
  attacks.mask a quarter.ssim: {dra_paper: 0.658}
  attacks.mask half.ssim: {dra_paper: 0.633}
  attacks.mask three quarters.ssim: {dra_paper: 0.602}
  attacks.mask the centre.ssim: {dra_paper: 0.697}
  attacks.pca 108.ssim: {dra_paper: 0.8}
  attacks.pca 91.ssim: {dra_paper: 0.8}
  attacks.pca 58.ssim: {dra_paper: 0.798}
  attacks.pca 22.ssim: {dra_paper: 0.787}
