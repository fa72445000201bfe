//! A first load into the private server writes its files directly. Only its speed tells it from a load by `COPY`.

mod chains;
mod copies;
mod interruptions;
mod obstacles;
mod support;
