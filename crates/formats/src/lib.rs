//! Record bytes to rows and back
