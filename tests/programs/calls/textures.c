// HIP's calls for textures and surfaces, which cpu-hsa cannot serve. They only give out handles. Build this
// under a name that starts with libamdhip64, so that it is hooked.
static volatile unsigned long long last, destroyed;

int hipCreateTextureObject(unsigned long long *handle) {
  *handle = ++last;
  return 0;
}

int create_surface(unsigned long long *handle) __asm__(
    "_Z22hipCreateSurfaceObjectPP13__hip_surfacePK15hipResourceDesc");
int create_surface(unsigned long long *handle) {
  *handle = last += 2;
  return 0;
}

int hipDestroyTextureObject(unsigned long long handle) {
  if (handle) destroyed++;
  return 0;
}
