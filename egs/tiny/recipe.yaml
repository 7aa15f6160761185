version: 1

settings:
  corpus: ${recipe}/sentences.tsv
  hold_out: [valid=40, test=100]
  all: # options that every model shares
    width: 96
    hidden_size: 192
    text_layers: 1
    decoder_layers: 1
    vocabulary_size: 400
    subword_sampling: 0
    dropout: 0
    learning_rate: 0.006
    batch_tokens: 400
    average: 2
  speech:
    data: ${output}/speech
    encoder_layers: 2
    streaming: true
    speeds: 1
    batch_seconds: 40

stages:
  - prepare: {corpora: "${corpus}", source: de, target: en, hold_out: "${hold_out}", output: "${output}/text"}
  - synthesise: {data: "${output}/text", output: "${output}/speech"}
  - train:
      <<: ["${all}", "${speech}"]
      task: asr
      epochs: 8
      output: ${output}/recogniser
  - train:
      <<: ${all}
      data: ${output}/speech
      task: mt
      epochs: 6
      output: ${output}/translator
  - combine: {model: "${output}/recogniser", mt: "${output}/translator", output: "${output}/cascade"}
  - train:
      <<: ["${all}", "${speech}"]
      task: st
      encoder_from: ${output}/recogniser
      decoder_from: ${output}/translator
      epochs: 4
      output: ${output}/direct
  - compare:
      data: ${output}/speech/test.jsonl
      system: ["${output}/cascade", "${output}/direct"]
      live: true
      output: ${output}
