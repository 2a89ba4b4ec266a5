# Builds the CUDA back end against the CPU stand-in in tests/cuda, for tests on machines with no GPU.

STANDIN_BUILD := $(BUILD)/tests/cuda
STANDIN_SOURCES := $(wildcard tests/cuda/*.c tests/cuda/standin/*.c)
# The stand-in takes ThreadSanitizer's hooks for its own use: see footprint.h.
STANDIN_NEEDS := $(strip $(or $(CUDA_MISSING),$(if $(NCCL),,NCCL),\
	$(if $(findstring thread,$(SANITIZE)),a build without ThreadSanitizer)))

STANDIN_OBJECTS := $(sort $(CUDA_HOST_OBJECTS) \
	$(call c_objects,$(wildcard tests/cuda/standin/*.c) common/base/list.c))
STANDIN_LIBRARY := $(STANDIN_BUILD)/libmillrace-cuda-standin.so
STANDIN_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/cuda/test_*.c))
# Only cuDNN is linked, for its descriptors, so a call that the stand-in lacks is a link error.
STANDIN_LIBS := $(CUDNN) -Wl,--disable-new-dtags $(CUDA_RPATHS)

$(BUILD)/obj/tests/cuda/%.o $(BUILD)/tidy/tests/cuda/%.ok: private ALL_CPPFLAGS += $(CUDA_CPPFLAGS)
$(BUILD)/obj/tests/cuda/standin/kernels.o: private SANITIZE_FLAGS := -fsanitize=thread
# Inner loops over memory whose bounds the stand-in has checked. Sanitizing them only costs time.
$(call c_objects,$(addprefix tests/cuda/standin/,cublas.c cudnn_convolution.c footprint.c)): \
	private SANITIZE_FLAGS :=

# The version script keeps the real cuDNN from calling into the stand-in.
$(STANDIN_LIBRARY): $(STANDIN_OBJECTS) tests/cuda/standin/exports.map
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(CC) $(ALL_LDFLAGS) -shared -Wl,-z,defs,--version-script=$(filter %.map,$^) \
		$(STANDIN_OBJECTS) $(STANDIN_LIBS) -lm -o $@

$(STANDIN_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(STANDIN_OBJECTS) \
		$(call c_objects,tests/cuda/burst.c tests/gpu/awkward_graphs.c) \
		$(call archives,test-support trainer common)
	$(call link,-lcmocka $(STANDIN_LIBS))

# test_mistakes.c comes between the back end and these calls.
$(STANDIN_BUILD)/test_mistakes: private LIBS += $(addprefix -Xlinker --wrap=,cublasSgemm_v2 \
	cudnnSetFilter4dDescriptor cudaStreamWaitEvent cudaEventSynchronize launch_activate)

.PHONY: standin
test-programs: standin
ifeq ($(STANDIN_NEEDS),)
standin: $(STANDIN_LIBRARY) $(STANDIN_TESTS)
	@rm -f $(STANDIN_BUILD)/needs.txt
lint-tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(STANDIN_SOURCES))
else
# The tests give this as their reason for being skipped.
standin:
	@mkdir -p $(STANDIN_BUILD) && echo '$(STANDIN_NEEDS)' >$(STANDIN_BUILD)/needs.txt
endif
