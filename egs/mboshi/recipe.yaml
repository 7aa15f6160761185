version: 1

settings:
  corpus: ??? # the corpus's directory, which contains full_corpus_newsplit
  all: # options that every model shares
    data: ${output}/data
    plain: [mdw, fr]
  new: # options of the models that are trained from scratch
    width: 144
    hidden_size: 384
    decoder_layers: 2
  speech:
    batch_seconds: 50
    learning_rate: 0.003
    frequency_masks: 1
  text:
    text_layers: 2
    batch_tokens: 1200
  started: # options of the models that are initialized from the cascade's recognizer and translator
    streaming: true
    encoder_from: ${output}/models/recogniser
    decoder_from: ${output}/models/translator
    text_layers: 2
    learning_rate: 0.002
    epochs: 10

stages:
  - prepare: {corpora: "${corpus}", hold_out: valid=5%, output: "${output}/data"}
  - train:
      <<: ["${all}", "${new}", "${speech}"]
      task: asr
      streaming: true
      dropout: 0.05
      epochs: 30
      output: ${output}/models/recogniser
  - train:
      <<: ["${all}", "${new}", "${text}"]
      task: mt
      dropout: 0.2
      learning_rate: 0.005
      weight_decay: 0.1
      epochs: 80
      output: ${output}/models/translator
  - combine:
      model: ${output}/models/recogniser
      mt: ${output}/models/translator
      output: ${output}/models/cascade
  - train:
      <<: ["${all}", "${new}", "${speech}", "${text}"]
      task: [st, asr=0.5, mt=0.5]
      dropout: 0.05
      epochs: 36
      output: ${output}/models/direct
  - train:
      <<: ["${all}", "${new}", "${speech}", "${started}"]
      output: ${output}/models/transfer
  - train:
      <<: ["${all}", "${new}", "${speech}", "${started}"]
      encoder_layers: 8
      letter_layer: 6
      ctc: 0.3
      output: ${output}/models/hierarchical
  - train:
      <<: ["${all}", "${new}", "${speech}", "${started}"]
      task: [st, asr]
      multi_decoder: true
      output: ${output}/models/multi-decoder
  - train:
      <<: ${all}
      start_from: tiny
      stand_in: mdw=ln # Lingala is the nearest language that Whisper has a tag for
      task: [st, asr=0.5]
      letter_ctc: 0.3
      batch_seconds: 40
      learning_rate: 0.0005
      epochs: 10
      average: 3
      output: ${output}/models/whisper
  - compare:
      data: ${output}/data/dev.jsonl
      plain: true
      system:
        - ${output}/models/direct
        - ${output}/models/cascade
        - ${output}/models/transfer
        - ${output}/models/hierarchical
        - ${output}/models/multi-decoder
        - ${output}/models/whisper
      output: ${output}
