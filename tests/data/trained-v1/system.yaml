version: 1
model: .
beam: 4
