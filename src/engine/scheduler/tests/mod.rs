mod tuner;
