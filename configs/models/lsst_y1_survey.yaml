# The scale cuts, the covariance and the baryon effects of Survey.lsst_y1().
model: lsst_y1_survey
nonlinear: ee2
ell_max: 3000
R_min: 21
simulations:
  [TNG100, HzAGN, mb2, cowls_AGN_T80, cowls_AGN_T85, BAHAMAS_T76, BAHAMAS_T78, BAHAMAS_T80]
