version: 1

settings:
  corpus: ??? # a directory of talks, or any corpus of long recordings
  source: de
  target: en
  split: # if the corpus has several, and none called test
  model: small
  mt: google/flan-t5-base
  systems: [direct, cascade]
  policies: [confirmed, local-agreement, wait-k]
  latencies: [low, medium, high]

stages:
  - prepare:
      corpora: ${corpus}
      source: ${source}
      target: ${target}
      split: test
      output: ${output}/data
  - compare:
      data: ${output}/data
      split: ${split}
      whole_talks: true
      system: ${systems}
      model: ${model}
      mt: ${mt}
      policy: ${policies}
      latency: ${latencies}
      output: ${output}
