"""Files and frames to tables of ids, numbers and times; and safe writes."""
