# Puts the launcher beside the programs, where `millrace train` looks for it.

all: $(BIN)/millrace-launch
$(BIN)/millrace-launch: tools/launch/millrace-launch
	@install -D -m 755 $< $@
