version: 1

settings:
  corpus: ??? # CoVoST's tables, with Common Voice's clips; give it once for each source language
  target: en
  scored: de # the source language of the report
  all: # options that every model shares
    data: ${output}/data
    target: ${target}
    vocabulary_size: 10000
    temperature: 2
    width: 512
    heads: 8
    hidden_size: 2048
    text_layers: 6
    decoder_layers: 6
    batch_tokens: 16000
    learning_rate: 0.001
    warm_up: 0.05
    average: 10
    processes: 1 # one for each GPU
  speech:
    encoder_layers: 12
    kernel: 31
    batch_seconds: 1200
    epochs: 40

stages:
  - prepare: {corpora: "${corpus}", target: "${target}", max_duration: 30, output: "${output}/data"}
  - train:
      <<: ["${all}", "${speech}"]
      task: asr
      output: ${output}/recogniser
  - train:
      <<: ${all}
      task: mt
      dropout: 0.3
      epochs: 50
      output: ${output}/translator
  - combine: {model: "${output}/recogniser", mt: "${output}/translator", output: "${output}/cascade"}
  - train:
      <<: ["${all}", "${speech}"]
      task: [st, asr=0.3, mt=0.3]
      encoder_from: ${output}/recogniser
      decoder_from: ${output}/translator
      output: ${output}/direct
  - train:
      <<: ["${all}", "${speech}"]
      task: [st, asr]
      multi_decoder: true
      encoder_from: ${output}/recogniser
      decoder_from: ${output}/translator
      output: ${output}/multi-decoder
  - compare:
      data: ${output}/data/test.jsonl
      source: ${scored}
      system: ["${output}/cascade", "${output}/direct", "${output}/multi-decoder"]
      output: ${output}
