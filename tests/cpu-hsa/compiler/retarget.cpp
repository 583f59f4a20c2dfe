// Clang pass plugin. Takes a copy of the optimised AMDGPU module, turns it into an x86-64 shared
// object, and stores that in a section of the AMD code object. The GPU code is left as it is.
#include <dlfcn.h>

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/Triple.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/PassPlugin.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Program.h>
#include <llvm/Support/Regex.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include <map>

using namespace llvm;

namespace {

constexpr unsigned kSharedSpace = 3, kConstantSpace = 4;
constexpr unsigned kSharedBytes = 64 * 1024;
constexpr int kInlineDepth = 12;

[[noreturn]] void fail(const Twine &why) { report_fatal_error("cpu-hipcc: " + why, false); }

CallInst *callRuntime(IRBuilder<> &b, StringRef name, Type *result, ArrayRef<Value *> args = {}) {
  SmallVector<Type *> types;
  for (Value *arg : args) types.push_back(arg->getType());
  Module *module = b.GetInsertBlock()->getModule();
  return b.CreateCall(module->getOrInsertFunction(name, FunctionType::get(result, types, false)), args);
}

bool isConvergent(const Instruction &inst) {
  auto *call = dyn_cast<CallInst>(&inst);
  return call && call->isConvergent();
}

// Gives each use of a shuffle its own meeting point, even at -O0. The bound is for recursion.
void inlineCrossLaneFunctions(Module &module) {
  auto isCrossLane = [](Instruction &inst) { return isa<IntrinsicInst>(inst) && isConvergent(inst); };
  for (int depth = 0; depth < kInlineDepth; ++depth)
    for (Function &fn : module) {
      if (fn.use_empty() || none_of(instructions(fn), isCrossLane)) continue;
      for (User *user : SmallVector<User *>(fn.users())) {
        auto *call = dyn_cast<CallInst>(user);
        InlineFunctionInfo info;
        if (call && call->getCalledFunction() == &fn && call->getFunction() != &fn)
          InlineFunction(*call, info);
      }
    }
}

// Numbers the cross-lane operations in program order: a loop comes before what follows it, and
// meets at its back edge. The scheduler always resumes the lanes with the lowest number, which
// makes diverged lanes reconverge where they would on the GPU.
void numberMeetingPoints(Function &fn, unsigned &next) {
  DominatorTree dominators(fn);
  LoopInfo loops(dominators);
  std::map<BasicBlock *, unsigned> position;
  std::map<std::vector<unsigned>, BasicBlock *> ordered;
  for (BasicBlock *block : ReversePostOrderTraversal<Function *>(&fn)) {
    unsigned index = position.size();
    std::vector<unsigned> key{position[block] = index};
    for (Loop *loop = loops.getLoopFor(block); loop; loop = loop->getParentLoop())
      key.insert(key.begin(), position.at(loop->getHeader()));
    ordered[key] = block;
  }
  for (Loop *loop : loops.getLoopsInPreorder()) {
    if (none_of(loop->blocks(), [](BasicBlock *block) { return any_of(*block, isConvergent); })) continue;
    SmallVector<BasicBlock *> latches;
    loop->getLoopLatches(latches);
    for (BasicBlock *latch : latches) {
      IRBuilder<> b(latch->getTerminator());
      callRuntime(b, "llvm.amdgcn.wave.barrier", b.getVoidTy())->setConvergent();
    }
  }
  for (auto &[key, block] : ordered)
    for (Instruction &inst : *block)
      if (isConvergent(inst)) {
        IRBuilder<> b(&inst);
        callRuntime(b, "cpu_hsa_meeting_point", b.getVoidTy(), b.getInt32(next++));
      }
}

// Rewrites the calls that cannot simply become a call to a function of the same name.
void lowerSpecialCall(CallInst &call) {
  IRBuilder<> b(&call);
  auto ballot = [&](Value *vote) {
    Value *mask = callRuntime(b, "cpu_hsa_ballot", b.getInt64Ty(), b.CreateZExt(vote, b.getInt32Ty()));
    return b.CreateTrunc(mask, call.getType());
  };
  StringRef name = call.getCalledOperand()->getName();
  Value *result = nullptr;
  if (auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand())) {
    StringRef text = StringRef(assembly->getAsmString()).trim();
    bool noop = text.empty() || text.startswith(";") || text.startswith("s_waitcnt");
    if (noop && call.arg_size() == 1 && call.getArgOperand(0)->getType() == call.getType())
      result = call.getArgOperand(0);
    else if (!noop || !call.getType()->isVoidTy())
      callRuntime(b, "cpu_hsa_inline_assembly", b.getVoidTy(), b.CreateGlobalStringPtr(text));
  } else if (name.startswith("llvm.amdgcn.icmp") || name.startswith("llvm.amdgcn.fcmp")) {
    auto predicate = CmpInst::Predicate(cast<ConstantInt>(call.getArgOperand(2))->getZExtValue());
    result = ballot(b.CreateCmp(predicate, call.getArgOperand(0), call.getArgOperand(1)));
  } else if (name.startswith("llvm.amdgcn.ballot")) {
    result = ballot(call.getArgOperand(0));
  } else if (name.startswith("llvm.read_register")) {  // Device code reads only the exec mask.
    result = ballot(b.getTrue());
  } else if (name.startswith("llvm.canonicalize")) {
    result = call.getArgOperand(0);
  } else {
    return;
  }
  if (!call.getType()->isVoidTy()) call.replaceAllUsesWith(result ? result : UndefValue::get(call.getType()));
  call.eraseFromParent();
}

// Adds `void <kernel>.kd(char* kernarg)`. Offsets follow the AMDGPU data layout.
void addEntryPoint(Function &kernel) {
  Module &module = *kernel.getParent();
  const DataLayout &layout = module.getDataLayout();
  IRBuilder<> b(module.getContext());
  auto *type = FunctionType::get(b.getVoidTy(), {b.getInt8PtrTy(kConstantSpace)}, false);
  auto *entry = Function::Create(type, Function::ExternalLinkage, kernel.getName() + ".kd", module);
  b.SetInsertPoint(BasicBlock::Create(module.getContext(), "", entry));
  auto at = [&](uint64_t n) { return b.CreateConstGEP1_64(b.getInt8Ty(), entry->getArg(0), n); };
  SmallVector<Value *> args;
  uint64_t offset = 0;
  for (Argument &arg : kernel.args()) {
    bool inPlace = arg.hasByRefAttr();
    Type *stored = inPlace ? arg.getParamByRefType() : arg.getType();
    offset = alignTo(offset, layout.getValueOrABITypeAlignment(inPlace ? arg.getParamAlign() : None, stored));
    args.push_back(inPlace ? at(offset) : b.CreateAlignedLoad(stored, at(offset), Align(1)));
    offset += layout.getTypeAllocSize(stored);
    arg.removeAttr(Attribute::ByRef);
  }
  callRuntime(b, "cpu_hsa_set_implicit_args", b.getVoidTy(), at(alignTo(offset, 8)));
  kernel.setCallingConv(CallingConv::C);
  b.CreateCall(&kernel, args);
  b.CreateRetVoid();
}

// A queue's thread runs one workgroup at a time, so __shared__ is thread-local storage.
void lowerVariables(Module &module) {
  auto *bytes = ArrayType::get(Type::getInt8Ty(module.getContext()), kSharedBytes);
  GlobalVariable *dynamicShared = nullptr;
  for (GlobalVariable &var : make_early_inc_range(module.globals())) {
    if (var.getAddressSpace() != kSharedSpace) {
      if (!var.hasLocalLinkage()) var.setConstant(false);  // The host may write to it.
      continue;
    }
    if (var.isDeclaration()) {
      if (!dynamicShared) {
        dynamicShared = new GlobalVariable(module, bytes, false, GlobalValue::InternalLinkage,
                                           Constant::getNullValue(bytes), "dynamic_shared", nullptr,
                                           GlobalValue::GeneralDynamicTLSModel, kSharedSpace);
        dynamicShared->setAlignment(Align(256));
      }
      var.replaceAllUsesWith(dynamicShared);
      var.eraseFromParent();
    } else {
      var.setThreadLocal(true);
      var.setInitializer(Constant::getNullValue(var.getValueType()));
    }
  }
}

// llvm.amdgcn.a.b becomes cpu_amdgcn_a_b, which the stand-in defines. Pointer suffixes are dropped.
void redirectIntrinsic(Function &fn) {
  std::string name = "cpu_" + Regex("\\.p[0-9].*").sub("", fn.getName().drop_front(strlen("llvm.")));
  std::replace(name.begin(), name.end(), '.', '_');
  FunctionCallee target = fn.getParent()->getOrInsertFunction(name, fn.getFunctionType());
  for (User *user : fn.users()) cast<CallInst>(user)->setAttributes({});
  fn.replaceAllUsesWith(target.getCallee());
  fn.eraseFromParent();
}

void retarget(Module &module) {
  StripDebugInfo(module);
  lowerVariables(module);
  inlineCrossLaneFunctions(module);
  unsigned meetingPoints = 0;
  for (Function &fn : module) {
    for (auto name : {"target-cpu", "target-features"}) fn.removeFnAttr(name);
    if (fn.isDeclaration()) continue;
    numberMeetingPoints(fn, meetingPoints);
    for (Instruction &inst : make_early_inc_range(instructions(fn)))
      if (auto *call = dyn_cast<CallInst>(&inst)) lowerSpecialCall(*call);
    if (fn.getCallingConv() == CallingConv::AMDGPU_KERNEL) addEntryPoint(fn);
  }
  for (Function &fn : make_early_inc_range(module))
    if (fn.getName().startswith("llvm.amdgcn.")) redirectIntrinsic(fn);
  // Address spaces stay: to the x86 back end they are all the same flat memory.
  module.setTargetTriple("x86_64-pc-linux-gnu");
  module.setDataLayout("e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-f80:128-n8:16:32:64-S128");
}

std::unique_ptr<MemoryBuffer> buildSharedObject(const Module &module) {
  SmallString<128> input, output;
  int fd;
  if (sys::fs::createTemporaryFile("cpu-hipcc", "bc", fd, input) ||
      sys::fs::createTemporaryFile("cpu-hipcc", "so", output))
    fail("cannot create a temporary file");
  FileRemover removeInput(input), removeOutput(output);
  {
    raw_fd_ostream stream(fd, true);
    WriteBitcodeToFile(module, stream);
  }
  Dl_info self;
  dladdr(reinterpret_cast<void *>(&buildSharedObject), &self);
  std::string standIn = sys::path::parent_path(self.dli_fname).str() + "/libhsa-runtime64.so.1";
  // No IR passes: they would assume that nothing else runs between two barriers.
  // Lazy binding: a missing intrinsic stops only the kernel that reaches it.
  if (sys::ExecuteAndWait(
          CLANG_PATH,
          {CLANG_PATH, "-O1", "-Xclang", "-disable-llvm-passes", "-march=x86-64-v3", "-fPIC", "-shared",
           "-nostartfiles", "-fuse-ld=lld", "-Wl,-Bsymbolic,-z,lazy", input, standIn, "-lm", "-o", output}))
    fail("cannot compile the kernels for x86-64");
  auto image = MemoryBuffer::getFile(output);
  if (!image) fail("cannot read " + output);
  return std::move(*image);
}

struct EmbedCpuImage : PassInfoMixin<EmbedCpuImage> {
  PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
    if (!Triple(module.getTargetTriple()).isAMDGCN()) return PreservedAnalyses::all();
    std::unique_ptr<Module> copy = CloneModule(module);
    retarget(*copy);
    Constant *bytes =
        ConstantDataArray::getString(module.getContext(), buildSharedObject(*copy)->getBuffer(), false);
    auto *image = new GlobalVariable(module, bytes->getType(), true, GlobalValue::PrivateLinkage, bytes,
                                     "cpu_hsa_image", nullptr, GlobalValue::NotThreadLocal, kConstantSpace);
    image->setSection(".cpu_hsa_image");
    appendToCompilerUsed(module, image);
    return PreservedAnalyses::none();
  }
  static bool isRequired() { return true; }
};

}  // namespace

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "cpu-hsa", "1", [](PassBuilder &builder) {
            builder.registerOptimizerLastEPCallback(
                [](ModulePassManager &passes, OptimizationLevel) { passes.addPass(EmbedCpuImage()); });
          }};
}
