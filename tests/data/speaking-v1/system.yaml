version: 1
model: model
vocoder: vocoder
beam: 1
