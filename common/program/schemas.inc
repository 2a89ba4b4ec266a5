/* `make op-list` writes what follows, from the schemas in worker/engine/ops. */
{.names = {"decode_image", "decode_jpeg", "decode_png"}, .rule = SHAPE_DECODED, .parameters = {
    {"channels", FORM_WHOLE, "3", NULL, 1, 4, 0}, {"height", FORM_WHOLE, "0", NULL, 0, 65536, 0},
    {"width", FORM_WHOLE, "0", NULL, 0, 65536, 0},
    {"dtype", FORM_WORD, "uint8", "uint8 uint16", 0, 0, 0},
    {"dct", FORM_WORD, "fast", "fast accurate", 0, 0, 0},
    {"fancy_upscaling", FORM_WORD, "true", "false true", 0, 0, 0},
    {"reduce", FORM_WORD, "false", "false true", 0, 0, 0},
    {"key", FORM_WHOLE, "0", NULL, 0, 4294967295, 0},
    {"palette", FORM_WORD, "auto", "auto indices grey", 0, 0, 0}}},
{.names = {"reshape"}, .rule = SHAPE_RESHAPED, .parameters = {
    {"height", FORM_WHOLE, NULL, NULL, 1, 65536, 0},
    {"width", FORM_WHOLE, NULL, NULL, 1, 65536, 0}, {"channels", FORM_WHOLE, "1", NULL, 1, 64, 0},
    {"dtype", FORM_WORD, "auto", "uint8 uint16 float32 auto", 0, 0, 0},
    {"key", FORM_WHOLE, "0", NULL, 0, 4294967295, 0}}},
{.names = {"resize"}, .rule = SHAPE_SIZED, .parameters = {
    {"height", FORM_WHOLE, NULL, NULL, 1, 65536, 0},
    {"width", FORM_WHOLE, NULL, NULL, 1, 65536, 0},
    {"method", FORM_WORD, "bilinear", "bilinear nearest antialias", 0, 0, 0}}},
{.names = {"resize_shorter"}, .rule = SHAPE_SHORTER, .parameters = {
    {"size", FORM_WHOLE, NULL, NULL, 1, 65536, 0},
    {"method", FORM_WORD, "bilinear", "bilinear nearest antialias", 0, 0, 0}}},
{.names = {"crop"}, .rule = SHAPE_CROPPED, .parameters = {
    {"top", FORM_WHOLE, NULL, NULL, 0, 65536, 0}, {"left", FORM_WHOLE, NULL, NULL, 0, 65536, 0},
    {"height", FORM_WHOLE, NULL, NULL, 1, 65536, 0},
    {"width", FORM_WHOLE, NULL, NULL, 1, 65536, 0}}},
{.names = {"center_crop"}, .rule = SHAPE_SIZED, .parameters = {
    {"height", FORM_WHOLE, NULL, NULL, 1, 65536, 0},
    {"width", FORM_WHOLE, NULL, NULL, 1, 65536, 0}}},
{.names = {"random_crop"}, .rule = SHAPE_CROPPED, .parameters = {
    {"height", FORM_WHOLE, NULL, NULL, 1, 65536, 0},
    {"width", FORM_WHOLE, NULL, NULL, 1, 65536, 0},
    {"padding", FORM_WHOLE, "0", NULL, 0, 65536, 0},
    {"value", FORM_NUMBER, "0", NULL, -FLT_MAX, FLT_MAX, 0}}},
{.names = {"random_resized_crop"}, .rule = SHAPE_SIZED, .parameters = {
    {"height", FORM_WHOLE, NULL, NULL, 1, 65536, 0},
    {"width", FORM_WHOLE, NULL, NULL, 1, 65536, 0},
    {"area", FORM_RANGE, "[0.08, 1]", NULL, 0.0001, 1, 0},
    {"ratio", FORM_RANGE, "[3/4, 4/3]", NULL, 0.001, 1000, 0},
    {"method", FORM_WORD, "bilinear", "bilinear nearest antialias", 0, 0, 0}}},
{.names = {"flip"}, .rule = SHAPE_SAME, .parameters = {
    {"axis", FORM_WORD, "horizontal", "horizontal vertical", 0, 0, 0}}},
{.names = {"random_flip"}, .rule = SHAPE_SAME, .parameters = {
    {"axis", FORM_WORD, "horizontal", "horizontal vertical", 0, 0, 0},
    {"probability", FORM_NUMBER, "0.5", NULL, 0, 1, 0}}},
{.names = {"pad"}, .rule = SHAPE_PADDED, .parameters = {
    {"top", FORM_WHOLE, NULL, NULL, 0, 65536, 0}, {"left", FORM_WHOLE, "top", NULL, 0, 65536, 0},
    {"bottom", FORM_WHOLE, "top", NULL, 0, 65536, 0},
    {"right", FORM_WHOLE, "left", NULL, 0, 65536, 0},
    {"value", FORM_NUMBER, "0", NULL, -FLT_MAX, FLT_MAX, 0}}},
{.names = {"rotate"}, .rule = SHAPE_SAME, .parameters = {
    {"degrees", FORM_NUMBER, NULL, NULL, -360, 360, 0},
    {"fill", FORM_WORD, "reflect", "reflect constant nearest wrap", 0, 0, 0},
    {"value", FORM_NUMBER, "0", NULL, -FLT_MAX, FLT_MAX, 0},
    {"method", FORM_WORD, "bilinear", "bilinear nearest", 0, 0, 0}}},
{.names = {"random_rotate"}, .rule = SHAPE_SAME, .parameters = {
    {"degrees", FORM_SPREAD, NULL, NULL, -360, 360, 0},
    {"fill", FORM_WORD, "reflect", "reflect constant nearest wrap", 0, 0, 0},
    {"value", FORM_NUMBER, "0", NULL, -FLT_MAX, FLT_MAX, 0},
    {"method", FORM_WORD, "bilinear", "bilinear nearest", 0, 0, 0}}},
{.names = {"zoom"}, .rule = SHAPE_SAME, .parameters = {
    {"factor", FORM_NUMBER, NULL, NULL, 0.01, 100, 0},
    {"fill", FORM_WORD, "reflect", "reflect constant nearest wrap", 0, 0, 0},
    {"value", FORM_NUMBER, "0", NULL, -FLT_MAX, FLT_MAX, 0},
    {"method", FORM_WORD, "bilinear", "bilinear nearest", 0, 0, 0}}},
{.names = {"random_zoom"}, .rule = SHAPE_SAME, .parameters = {
    {"factor", FORM_SPREAD, NULL, NULL, 0.01, 100, 1},
    {"fill", FORM_WORD, "reflect", "reflect constant nearest wrap", 0, 0, 0},
    {"value", FORM_NUMBER, "0", NULL, -FLT_MAX, FLT_MAX, 0},
    {"method", FORM_WORD, "bilinear", "bilinear nearest", 0, 0, 0}}},
{.names = {"invert"}, .rule = SHAPE_SAME_INTEGERS},
{.names = {"channels_first"}, .rule = SHAPE_PLANES},
{.names = {"one_hot"}, .rule = SHAPE_ONE_HOT, .parameters = {
    {"depth", FORM_WHOLE, NULL, NULL, 1, 16777216, 0}}},
