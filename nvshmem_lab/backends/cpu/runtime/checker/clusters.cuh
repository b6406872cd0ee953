// A block's shared memory ends with it, so its cluster's other blocks must be done with that.
#pragma once
#include "pending.cuh"

OUTLINE void check_shared_memory_is_idle(Block *block) {
    const Grid *grid = block->grid;
    Known known = nullptr;
#pragma unroll 1
    for (u32 index = 0; index < (grid->suspends ? grid->threads : 0); ++index)
        known = combined(known, known_by(block, index));
#pragma unroll 1
    for (u32 number = 0; number < grid->shared_count; ++number) {
        const SharedVariable &variable = grid->shared_variables[number];
#pragma unroll 1
        for (u32 offset = 0; offset < variable.size; offset += 4) {
            const char *word = block->shared + variable.offset + offset;
            for (u32 link = *list_for(word); link; link = linked<Record>(link)->next) {
                const Record &old = *linked<Record>(link);
                const Event event = old.event();
                if (!(old.access & (READS | WRITES)) ||
                    block_key(event.key) == block_key(block->key) ||
                    covers(in(known, HAPPENED), event) ||
                    time_of(in(known, VOUCHED), ticket(event)))
                    continue;
                Finding finding{};
                finding.problem = OUTLIVES_OTHER_BLOCK;
                finding.party = old.party();
                finding.address = (u64)SHARED_SLOT << SLOT_SHIFT | (number + 1) << WINDOW_SHIFT |
                                  (variable.start + offset);
                finding.nbytes = 4;
                finding.pe = block->pe->rank;
                note(finding);
            }
        }
    }
}
