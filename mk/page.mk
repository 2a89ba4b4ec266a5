# Turns the status page into an array's contents, so that the daemons need no file at run time.

$(BUILD)/gen/%.html.inc: %.html
	@mkdir -p $(@D)
	@od -An -v -tu1 $< | sed -E 's/[0-9]+/&,/g' >$@

$(BUILD)/obj/common/daemon/watch/site.o: $(BUILD)/gen/common/daemon/watch/page.html.inc
