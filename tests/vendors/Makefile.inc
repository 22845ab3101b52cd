# A stand-in for the kernel under the vendors' own providers.
