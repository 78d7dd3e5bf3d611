mod range;
mod request;
mod response;
