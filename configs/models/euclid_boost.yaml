# The emulator of the boost that the euclidemu2 package returns.
model: euclid_boost
training_size: 2400
test_size: 200
seed: 1
shapes: 28
components: 56
max_degree: 6
max_terms: 300
