# The emulator of McClintock et al. (2019), from the counts of the 40 Aemulus boxes.
model: aemulus-2019
warmup: 300
draws: 1000
central_box: 34
seed: 0
