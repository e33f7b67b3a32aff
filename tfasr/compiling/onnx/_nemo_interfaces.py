"""The inputs and outputs of NeMo's ONNX files, in ONNX's text syntax, around tfasr's graphs.

sherpa-onnx goes by their order, and onnx-asr by their names. `$name` stands for a size.
"""

from string import Template

# The network takes one utterance, so a loop gives it each row of the batch without its padding.
_ENCODE_EACH_ROW = """
    zero = Constant <value_ints = [0]> ()
    one = Constant <value_ints = [1]> ()
    stride = Constant <value_ints = [$stride]> ()
    rounding = Sub (stride, one)
    upsampling = Constant <value_ints = [$upsampling]> ()
    rounded_lengths = Add (length, rounding)
    block_lengths = Div (rounded_lengths, stride)
    frame_counts = Mul (block_lengths, upsampling)
    longest = ReduceMax (frame_counts)
    most_frames = Max (longest, upsampling)
    batch_size = Size (length)
    always = Constant <value = bool {1}> ()
    batch_frames = Loop (batch_size, always) <body = encode_row (int64 row, bool goes_on)
        => (bool still_goes_on, float[frames, $width] padded_frames)
    {
        still_goes_on = Identity (goes_on)
        padded_bands = Gather (audio_signal, row)
        row_length = Gather (length, row)
        end = Max (row_length, one)
        bands = Slice (padded_bands, zero, end, one)
        features = Transpose (bands)
        row_frames = tfasr.encode (features)
        count = Shape <end = 1> (row_frames)
        missing = Sub (most_frames, count)
        padding = Concat <axis = 0> (zero, zero, missing, zero)
        padded_frames = Pad (row_frames, padding)
    }>
"""

CTC_MODEL = Template(
    """
    model (float[batch, $bands, time] audio_signal, int64[batch] length)
        => (float[batch, frames, $width] logprobs)
    {"""
    + _ENCODE_EACH_ROW
    + """
        logprobs = Identity (batch_frames)
    }"""
)

ENCODER = Template(
    """
    encoder (float[batch, $bands, time] audio_signal, int64[batch] length)
        => (float[batch, $width, frames] outputs, int64[batch] encoded_lengths)
    {"""
    + _ENCODE_EACH_ROW
    + """
        outputs = Transpose <perm = [0, 2, 1]> (batch_frames)
        encoded_lengths = Identity (frame_counts)
    }"""
)

_JOIN = """
    columns = Add (frame, decoder_outputs)
    sums = Flatten (columns)
    logits = tfasr.join (sums)
    time_and_token_axes = Constant <value_ints = [1, 2]> ()
    outputs = Unsqueeze (logits, time_and_token_axes)
"""

JOINER = Template(
    """
    joiner (float[batch, $width, 1] encoder_outputs, float[batch, $width, 1] decoder_outputs)
        => (float[batch, 1, 1, $logits] outputs)
    {
        frame = Identity (encoder_outputs)"""
    + _JOIN
    + "}"
)

# One file serves both programs. sherpa-onnx gives it the first four inputs, and reads the first
# four outputs. onnx-asr also gives it a frame, and reads the joiner's outputs.
DECODER = Template(
    """
    decoder (
        int32[batch, 1] targets,
        int32[batch] target_length,
        float[$layers, batch, $width] input_states_1,
        float[$layers, batch, $width] input_states_2,
        optional(float[batch, $width, 1]) encoder_outputs
    ) => (
        float[batch, $width, 1] decoder_outputs,
        int32[batch] prednet_lengths,
        float[$layers, batch, $width] output_states_1,
        float[$layers, batch, $width] output_states_2,
        float[batch, 1, 1, $logits] outputs
    ) {
        last_axis = Constant <value_ints = [-1]> ()
        tokens = Squeeze (targets, last_axis)
        outputs_and_cells = Concat <axis = 2> (input_states_1, input_states_2)
        by_row = Transpose <perm = [1, 0, 2]> (outputs_and_cells)
        states = Flatten (by_row)
        predictions, next_states = tfasr.predict (tokens, states)
        decoder_outputs = Unsqueeze (predictions, last_axis)
        prednet_lengths = Identity (target_length)
        by_row_shape = Shape (by_row)
        next_by_row = Reshape (next_states, by_row_shape)
        next_by_layer = Transpose <perm = [1, 0, 2]> (next_by_row)
        output_states_1, output_states_2 = Split <axis = 2, num_outputs = 2> (next_by_layer)

        has_frame = OptionalHasElement (encoder_outputs)
        frame = If (has_frame) <
            then_branch = with_frame () => (float[batch, $width, 1] given) {
                given = OptionalGetElement (encoder_outputs)
            },
            else_branch = without_frame () => (float[batch, $width, 1] zeros) {
                zeros = Sub (decoder_outputs, decoder_outputs)
            }
        >"""
    + _JOIN
    + "}"
)
