"""Speech synthesis with Piper voices and unit vocoders, for live narration and for dubbing."""
