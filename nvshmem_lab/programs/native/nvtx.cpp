// Takes a traced program's NVTX ranges and marks. NVTX looks for the last variable here.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <atomic>
#include <cstring>
#include <string>
#include <vector>

#include "call.h"

namespace {

std::atomic<nvtxRangeId_t> last_range;
thread_local std::vector<nvtxRangeId_t> open_ranges;

std::string text_of(const char *text) { return text ? text : ""; }

std::string text_of(const wchar_t *text) {
    std::string narrow;
    for (; text && *text; ++text) narrow += *text < 128 ? (char)*text : '?';
    return narrow;
}

std::string text_of(const nvtxEventAttributes_t *event) {
    switch (event->messageType) {
        case NVTX_MESSAGE_TYPE_ASCII: return text_of(event->message.ascii);
        case NVTX_MESSAGE_TYPE_UNICODE: return text_of(event->message.unicode);
        case NVTX_MESSAGE_TYPE_REGISTERED: return text_of((const char *)event->message.registered);
        default: return "";
    }
}

template <class Text> nvtxRangeId_t start(Text given) {
    const std::string text = text_of(given);
    const nvtxRangeId_t range = ++last_range;
    nvlab::call("range_begins", range, text.data(), text.size());
    return range;
}

void end(nvtxRangeId_t range) { nvlab::call("range_ends", range); }

template <class Text> void mark(Text text) { end(start(text)); }

template <class Text> int push(Text text) {
    open_ranges.push_back(start(text));
    return open_ranges.size() - 1;
}

int pop() {
    if (open_ranges.empty()) return -1;
    end(open_ranges.back());
    open_ranges.pop_back();
    return open_ranges.size();
}

template <class Text> nvtxStringHandle_t keep(nvtxDomainHandle_t, Text text) {
    return (nvtxStringHandle_t)strdup(text_of(text).c_str());
}

// All domains share the trace's lanes.
template <auto function, class... Arguments>
auto in_domain(nvtxDomainHandle_t, Arguments... arguments) {
    return function(arguments...);
}

struct Callbacks {
    NvtxFunctionTable table;

    Callbacks(const NvtxExportTableCallbacks *exported, NvtxCallbackModule module) {
        unsigned size;
        exported->GetModuleFunctionTable(module, &table, &size);
    }

    template <class Result, class... Arguments> void set(int id, Result (*function)(Arguments...)) {
        *table[id] = (NvtxFunctionPointer)function;
    }
};

int attach(NvtxGetExportTableFunc_t find_table) {
    using Narrow = const char *;
    using Wide = const wchar_t *;
    using Event = const nvtxEventAttributes_t *;
    const auto *exported = (const NvtxExportTableCallbacks *)find_table(NVTX_ETID_CALLBACKS);

    Callbacks core(exported, NVTX_CB_MODULE_CORE);
    core.set(NVTX_CBID_CORE_MarkA, mark<Narrow>);
    core.set(NVTX_CBID_CORE_MarkW, mark<Wide>);
    core.set(NVTX_CBID_CORE_MarkEx, mark<Event>);
    core.set(NVTX_CBID_CORE_RangeStartA, start<Narrow>);
    core.set(NVTX_CBID_CORE_RangeStartW, start<Wide>);
    core.set(NVTX_CBID_CORE_RangeStartEx, start<Event>);
    core.set(NVTX_CBID_CORE_RangeEnd, end);
    core.set(NVTX_CBID_CORE_RangePushA, push<Narrow>);
    core.set(NVTX_CBID_CORE_RangePushW, push<Wide>);
    core.set(NVTX_CBID_CORE_RangePushEx, push<Event>);
    core.set(NVTX_CBID_CORE_RangePop, pop);

    Callbacks domains(exported, NVTX_CB_MODULE_CORE2);
    domains.set(NVTX_CBID_CORE2_DomainMarkEx, in_domain<mark<Event>, Event>);
    domains.set(NVTX_CBID_CORE2_DomainRangeStartEx, in_domain<start<Event>, Event>);
    domains.set(NVTX_CBID_CORE2_DomainRangeEnd, in_domain<end, nvtxRangeId_t>);
    domains.set(NVTX_CBID_CORE2_DomainRangePushEx, in_domain<push<Event>, Event>);
    domains.set(NVTX_CBID_CORE2_DomainRangePop, +[](nvtxDomainHandle_t) { return pop(); });
    domains.set(NVTX_CBID_CORE2_DomainRegisterStringA, keep<Narrow>);
    domains.set(NVTX_CBID_CORE2_DomainRegisterStringW, keep<Wide>);
    return true;
}

}  // namespace

extern "C" {
NvtxInitializeInjectionNvtxFunc_t InitializeInjectionNvtx2_fnptr = attach;
}
