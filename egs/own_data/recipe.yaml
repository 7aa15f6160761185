version: 1

settings:
  corpus: ??? # a table, or recordings with subtitles, that has transcripts and translations
  source: ???
  target: ???
  mt: ??? # a pretrained translator, such as Helsinki-NLP/opus-mt-de-en or facebook/m2m100_418M
  model: small
  hold_out: [valid=5%, test=5%]
  all: # options that every model shares
    data: ${output}/data
    lora: 32 # 0 tunes the whole model
    batch_seconds: 240
    batch_tokens: 4000
    epochs: 10
    patience: 3
    average: 3

stages:
  - prepare:
      corpora: ${corpus}
      source: ${source}
      target: ${target}
      hold_out: ${hold_out}
      max_duration: 27
      output: ${output}/data
  - train:
      <<: ${all}
      start_from: ${model}
      task: [st, asr]
      output: ${output}/direct
  - train:
      <<: ${all}
      start_from: ${mt}
      task: mt
      output: ${output}/translator
  - combine: {model: "${output}/direct", mt: "${output}/translator", output: "${output}/cascade"}
  - compare:
      data: ${output}/data/test.jsonl
      system: ["${output}/cascade", "${output}/direct"]
      output: ${output}
