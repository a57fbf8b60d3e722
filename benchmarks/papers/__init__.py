"""The experiments of Lin and Finlayson 2019, and of Nguyen, Prasad and Brown 2014, on any folder of cubes."""
