version: 1

settings:
  corpus: ??? # MuST-C's directory for one pair, such as en-de
  source: en
  target: de
  test: tst-COMMON
  all: # options that every model shares
    data: ${output}/data
    plain: en # the recognizer outputs no case or punctuation, and the restorer adds them
    vocabulary: ${output}/data/vocabulary.model
    width: 256
    hidden_size: 2048
    text_layers: 6
    decoder_layers: 6
    batch_tokens: 16000
    warm_up: 0.05
    average: 10
    processes: 1 # one for each GPU
  speech:
    encoder_layers: 12
    kernel: 31
    batch_seconds: 1600
    epochs: 50
  text:
    epochs: 60
    dropout: 0.2

stages:
  - prepare:
      corpora: ${corpus}
      source: ${source}
      target: ${target}
      max_duration: 30
      vocabulary: bpe
      vocabulary_size: 8000
      output: ${output}/data
  - train:
      <<: ["${all}", "${speech}"]
      task: asr
      output: ${output}/recogniser
  - train:
      <<: ["${all}", "${text}"]
      task: restore
      plain:
      output: ${output}/restorer
  - train:
      <<: ["${all}", "${text}"]
      task: mt
      plain:
      output: ${output}/translator
  - combine:
      model: ${output}/recogniser
      restorer: ${output}/restorer
      mt: ${output}/translator
      output: ${output}/cascade
  - distil: {data: "${output}/data", mt: "${output}/translator", target: "${target}", output: "${output}/distilled"}
  - train:
      <<: ["${all}", "${speech}"]
      data: ["${output}/data", "${output}/distilled"]
      task: [st, asr=0.3]
      vocabulary:
      encoder_from: ${output}/recogniser
      decoder_from: ${output}/translator
      epochs: 25
      output: ${output}/direct
  - train:
      <<: ["${all}", "${speech}"]
      encoder_layers: 18
      letter_layer: 12
      ctc: 0.3
      vocabulary:
      encoder_from: ${output}/recogniser
      decoder_from: ${output}/translator
      output: ${output}/hierarchical
  - compare:
      data: ${output}/data/${test}.jsonl
      system: ["${output}/cascade", "${output}/direct", "${output}/hierarchical"]
      output: ${output}
