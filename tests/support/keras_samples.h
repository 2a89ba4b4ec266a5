/* keras_samples.h: small architectures in the spelling of each release of Keras. */
#pragma once

/* The reference CNN, with its activations as layers of their own. */
extern const char keras_1_sample[], keras_2_sample[];
/* Functional, with two inputs, channels first, and a nested model. */
extern const char keras_3_sample[];

/* Turns single quotes into double ones, so that JSON can be read in C. The caller frees it. */
char *keras_sample_text(const char *sample);
