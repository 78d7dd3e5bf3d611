//! Lists of buckets, versions and unfinished uploads.
