"""Run folders: their records, transcripts and atomic writes."""
