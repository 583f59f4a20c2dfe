// The call of NVIDIA's driver by which a handle becomes one for multicast. It only counts.
static volatile unsigned long long handles, devices;

int cuMulticastAddDevice(unsigned long long handle, int device) {
  if (handle) handles++;
  devices += device;
  return 0;
}
