//! Tasks, workers, commit and restore
