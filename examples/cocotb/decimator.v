// The decimator of a two-step, first-order incremental ADC.
// A one counts RESIDUE_CYCLES in the first step and 1 in the second. The code saturates.
module decimator #(
    parameter CYCLES = 128,
    parameter RESIDUE_CYCLES = 32,
    parameter CODE_BITS = 12
) (
    input wire clk,
    input wire first,  // high in a conversion's first cycle
    input wire bit_in,
    output wire [CODE_BITS-1:0] code,
    output wire code_valid
);
  localparam TOP = CYCLES * RESIDUE_CYCLES - 1;

  reg [15:0] cycles_done;
  reg [CODE_BITS:0] sum;
  wire [15:0] cycle = first ? 0 : cycles_done;
  wire [CODE_BITS:0] weight = cycle < CYCLES ? RESIDUE_CYCLES : 1;

  always @(posedge clk) begin
    sum <= (first ? 0 : sum) + (bit_in ? weight : 0);
    cycles_done <= cycle + 1;
  end

  assign code = sum > TOP ? TOP : sum;
  assign code_valid = cycles_done == CYCLES + RESIDUE_CYCLES;
endmodule
