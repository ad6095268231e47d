mod errors;
mod round_trip;
mod scripts;
