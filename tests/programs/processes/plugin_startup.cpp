// In plugin.hip itself, this constructor would run before that file's kernels were registered.
void plugin_start();

[[gnu::constructor]] static void start() { plugin_start(); }
