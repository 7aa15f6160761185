"""Text processing: tokenizers, words, sentences, glossaries, subtitles and text file formats."""
