# The redshifts of last scattering and of the drag epoch, from which the sound horizons follow.
model: recombination
training_size: 300
test_size: 100
seed: 1
max_degree: 5
max_terms: 30
