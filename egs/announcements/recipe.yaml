version: 1

settings:
  corpus: ${recipe}/announcements.tsv
  english: ${recipe}/english.tsv # more text for the vocoder
  ordinary: ${recipe}/ordinary.tsv # the vocoder's test text
  hold_out: [valid=50, test=100]
  encoder: facebook/wav2vec2-base-960h
  size: 200 # of the codebook
  judge: small
  copies: 2 # of each announcement, in the training voices
  seen: m1,m2,m3,m5,m6,m8,f1,f2,f3,f5,klatt,klatt3,adam,Alex,Andrea,Andy,antonio,aunty,belinda,boris,david,Denis,ed,Gene,grandma,gustave,iven,john,Lee,max,Michael,norbert,paul,quincy,rob,shelby,steph,travis,victor,zac
  unseen: m4,m7,f4,Annie,benjamin,Hugo,linda,pedro
  all: # options that every model but the vocoder shares
    data: ${output}/speech
    width: 128
    hidden_size: 256
    encoder_layers: 3
    text_layers: 1
    decoder_layers: 2
    vocabulary_size: 500
    subword_sampling: 0
    dropout: 0
    speeds: 1
    learning_rate: 0.005
    batch_seconds: 60
    batch_tokens: 600
    average: 2

stages:
  # The codebook is fitted on the vocoder's training speech.
  - prepare: {corpora: "${english}", source: en, hold_out: valid=20, output: "${output}/english/text"}
  - synthesise: {data: "${output}/english/text", target: en, output: "${output}/english/spoken"}
  - units: {data: "${output}/english/spoken", target: en, encoder: "${encoder}", size: "${size}", output: "${output}/english/units"}

  # Each announcement gets its English speech and units, and then its German speech.
  - prepare: {corpora: "${corpus}", source: de, target: en, hold_out: "${hold_out}", output: "${output}/text"}
  - synthesise: {data: "${output}/text", target: en, output: "${output}/targets"}
  - units: {data: "${output}/targets", target: en, codebook: "${output}/english/units", output: "${output}/units"}
  - synthesise:
      data: ["${output}/units/train.jsonl", "${output}/units/valid.jsonl"]
      variants: ${seen}
      copies: ${copies}
      output: ${output}/speech
  - synthesise: {data: "${output}/units/test.jsonl", variants: "${unseen}", output: "${output}/speech"}

  - train:
      data: ["${output}/english/units", "${output}/units"]
      task: vocoder
      width: 160
      hidden_size: 320
      kernel: 7
      text_layers: 2
      decoder_layers: 4
      learning_rate: 0.004
      batch_seconds: 40
      epochs: 8
      average: 1
      output: ${output}/models/vocoder
  - prepare: {corpora: "${ordinary}", source: en, output: "${output}/ordinary/text"}
  - synthesise: {data: "${output}/ordinary/text", target: en, output: "${output}/ordinary/spoken"}
  - units: {data: "${output}/ordinary/spoken", target: en, codebook: "${output}/english/units", output: "${output}/ordinary/units"}
  - vocode: {data: "${output}/ordinary/units/test.jsonl", vocoder: "${output}/models/vocoder", output: "${output}/ordinary/vocoded"}
  - evaluate:
      data: ${output}/ordinary/units/test.jsonl
      target: en
      hypotheses: ${output}/ordinary/vocoded
      judge: ${judge}
      output: ${output}/ordinary

  - train: {<<: "${all}", task: asr, epochs: 4, output: "${output}/models/recogniser"}
  - train: {<<: "${all}", task: mt, epochs: 4, output: "${output}/models/translator"}
  - combine: {model: "${output}/models/recogniser", mt: "${output}/models/translator", output: "${output}/cascade"}
  - train:
      <<: ${all}
      task: st
      encoder_from: ${output}/models/recogniser
      decoder_from: ${output}/models/translator
      epochs: 2
      output: ${output}/direct-text
  - train:
      <<: ${all}
      task: s2u,st
      two_pass: true
      encoder_from: ${output}/direct-text
      decoder_from: ${output}/direct-text
      epochs: 4
      output: ${output}/models/unity
  - combine: {model: "${output}/models/unity", vocoder: "${output}/models/vocoder", output: "${output}/two-pass"}
  # Neither this model nor the recognizer that it starts from is trained on English text.
  - train:
      <<: ${all}
      task: s2u
      encoder_from: ${output}/models/recogniser
      epochs: 6
      output: ${output}/models/s2u
  - combine: {model: "${output}/models/s2u", vocoder: "${output}/models/vocoder", output: "${output}/single-pass"}

  - compare:
      data: ${output}/speech/test.jsonl
      system: ["${output}/cascade", "${output}/direct-text", "${output}/two-pass", "${output}/single-pass"]
      speak: true
      judge: ${judge}
      live: true
      output: ${output}
