// The range calls of libroctx64, which Debian 12 does not have. They only count, as the real ones do
// when no profiler listens.
static __thread int depth;

int roctxRangePushA(const char *message) { return message ? depth++ : -1; }
int roctxRangePop(void) { return depth ? --depth : -1; }
