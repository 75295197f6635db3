# The default mass function. Leaving one box out picks among these degrees of its polynomial in
# sigma, Omega_m(z) and mass.
model: aemulus
forms: [[2, 1, 2], [3, 2, 4], [4, 3, 6], [5, 3, 7], [6, 4, 8]]
