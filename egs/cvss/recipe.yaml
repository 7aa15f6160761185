version: 1

settings:
  corpus: ??? # a language's directory of CVSS-C; give it once for each source language
  common_voice: ??? # the directory that contains each language's clips, from Common Voice 4
  scored: de # the source language of the report
  encoder: facebook/hubert-base-ls960
  judge: large-v3
  all: # options that every model but the vocoder shares
    data: ${output}/units
    vocabulary_size: 6000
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
  - prepare: {corpora: "${corpus}", audio_root: "${common_voice}", max_duration: 30, output: "${output}/data"}
  - units: {data: "${output}/data", target: en, encoder: "${encoder}", output: "${output}/units"}
  - train:
      data: ${output}/units
      task: vocoder
      width: 384
      hidden_size: 1152
      kernel: 7
      decoder_layers: 8
      batch_seconds: 600
      epochs: 10
      output: ${output}/models/vocoder
  - train:
      <<: ["${all}", "${speech}"]
      task: asr
      output: ${output}/models/recogniser
  - train:
      <<: ${all}
      task: mt
      dropout: 0.3
      epochs: 50
      output: ${output}/models/translator
  - combine: {model: "${output}/models/recogniser", mt: "${output}/models/translator", output: "${output}/cascade"}
  - train:
      <<: ["${all}", "${speech}"]
      task: st
      encoder_from: ${output}/models/recogniser
      decoder_from: ${output}/models/translator
      output: ${output}/direct-text
  - train:
      <<: ["${all}", "${speech}"]
      task: s2u,st
      two_pass: true
      text_layers: 2
      encoder_from: ${output}/direct-text
      decoder_from: ${output}/direct-text
      output: ${output}/models/unity
  - combine: {model: "${output}/models/unity", vocoder: "${output}/models/vocoder", output: "${output}/two-pass"}
  - train:
      <<: ["${all}", "${speech}"]
      task: s2u
      letter_layer: 8
      encoder_from: ${output}/models/recogniser
      output: ${output}/models/s2u
  - combine: {model: "${output}/models/s2u", vocoder: "${output}/models/vocoder", output: "${output}/single-pass"}
  - compare:
      data: ${output}/units/test.jsonl
      source: ${scored}
      system: ["${output}/cascade", "${output}/direct-text", "${output}/two-pass", "${output}/single-pass"]
      speak: true
      judge: ${judge}
      output: ${output}
