# Workers and `millrace` read HDF5 files through a program of its own, so that they link no HDF5.

$(BIN)/millrace-hdf5: LIBS += $(shell pkg-config --libs hdf5 blosc liblz4 libzstd)
