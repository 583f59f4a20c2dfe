"""The recorder's half of the adapter for PyTorch. docs/pytorch.md says what it records.

The native half, in agent/native/frameworks, gets its facts from three sources. Each can fail by itself.

- Types and shapes come from hooks on the functions that make tensors, and need no compiler.
- Modules come from the thread's Python frames. `modules` names them, reading the program through `objects`.
- Operators come from PyTorch's profiler callbacks, whose C++ types change with each release. So `observer`
  builds observer.cpp against the program's own PyTorch, and `proof` tries it in a throwaway process.
  torch.compile's kernels pass no callback, and `inductor` reads their operators from the generated source.

`pytorch` answers the agent's questions from all of these.
"""
