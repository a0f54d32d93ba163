// The device without Tilewright: the copy that is the yardstick, and the BLAS libraries.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <tilewright/types.hpp>

namespace bench {

// C = A B in f32, all row-major; a transposed operand is stored so.
struct Gemm {
  tilewright::Index m, n, k;
  bool a_transposed = false, b_transposed = false;
};

struct GemmResult {
  std::string peer;
  double seconds;
  std::vector<float> c;
};

class RawDevice {
 public:
  RawDevice(int index, const std::string& name);  // as in tilewright::devices()
  ~RawDevice();

  // Bytes read and written, by the faster of the driver's copy and a float4 kernel.
  double copy_bytes_per_second(tilewright::Index floats);
  // Nothing when the library is not installed.
  std::optional<GemmResult> clblast(const Gemm&, const std::vector<float>& a,
                                    const std::vector<float>& b);

 private:
  struct Handles;
  std::unique_ptr<Handles> handles_;
};

std::optional<GemmResult> openblas(const Gemm&, const std::vector<float>& a,
                                   const std::vector<float>& b);

}  // namespace bench
