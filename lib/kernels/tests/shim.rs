use patois_kernels::shim::{self, AdamW, Download, Varlen};
use tch::{Device, Kind, Tensor};

const SETTINGS: AdamW = AdamW { beta1: 0.9, beta2: 0.98, epsilon: 1e-6, weight_decay: 0.1 };
const RATE: f64 = 0.01;
/// Odd, so that the kernel's scalar tail runs too.
const LENGTH: i64 = 1003;

fn random() -> Tensor {
    Tensor::randn([LENGTH], (Kind::Float, Device::Cpu))
}

fn update(state: &[Tensor; 3], gradients: &Tensor, step: f64, scale: f64, skip: f64) -> anyhow::Result<()> {
    let [weights, first, second] = state;
    let [rate, step, scale, skip] = [RATE, step, scale, skip].map(|value| Tensor::from(value as f32));
    shim::fused_adamw(weights, gradients, first, second, &SETTINGS, &rate, &step, &scale, &skip)
}

#[test]
fn adamw_follows_the_formula_with_scaled_gradients() {
    tch::manual_seed(1);
    let AdamW { beta1, beta2, epsilon, weight_decay } = SETTINGS;
    let state = [random(), random().zeros_like(), random().zeros_like()];
    let [mut weights, mut first, mut second] = state.each_ref().map(|buffer| buffer.to_kind(Kind::Double));
    for step in 1..=4 {
        let (gradients, scale) = (random(), 1.5 * f64::from(step));
        let scaled = gradients.to_kind(Kind::Double) / scale;
        first = first * beta1 + &scaled * (1.0 - beta1);
        second = second * beta2 + scaled.square() * (1.0 - beta2);
        let direction = (&first / (1.0 - beta1.powi(step))) / ((&second / (1.0 - beta2.powi(step))).sqrt() + epsilon);
        weights = weights * (1.0 - RATE * weight_decay) - direction * RATE;

        update(&state, &gradients, step.into(), scale, 0.0).unwrap();
        for (found, expected) in state.iter().zip([&weights, &first, &second]) {
            assert!(found.to_kind(Kind::Double).allclose(expected, 1e-5, 1e-6, false), "step {step}");
        }
    }
}

#[test]
fn a_skipped_update_changes_nothing() {
    let state = [random(), random(), random().abs()];
    let before = state.each_ref().map(Tensor::copy);
    update(&state, &(random() * f64::NAN), 3.0, f64::NAN, 1.0).unwrap();
    assert_eq!(state, before);
}

#[test]
fn adamw_refuses_buffers_of_different_lengths() {
    let error = update(&[random(), random(), random()], &random().narrow(0, 0, 8), 1.0, 1.0, 0.0).unwrap_err();
    assert!(error.to_string().contains("one length"), "{error}");
}

#[test]
fn an_exception_becomes_an_error() {
    let (rows, offsets) = (Tensor::ones([2, 1, 8], (Kind::BFloat16, Device::Cpu)), Tensor::from_slice(&[0, 2]));
    let layout = Varlen {
        query_offsets: &offsets,
        key_offsets: &offsets,
        key_lengths: None,
        longest_query: 2,
        longest_key: 2,
        causal: false,
    };
    let error = shim::flash_attention(&rows, &rows, &rows, &layout).err().expect("there is no CPU kernel");
    assert!(error.to_string().contains("_flash_attention_forward"), "{error}");
}

#[test]
fn a_download_holds_the_values_at_its_start() {
    for device in [Device::Cpu, Device::cuda_if_available()] {
        let mut tensor = shim::upload(&Tensor::from_slice(&[1, 2, 3]), device);
        let download = Download::start(&tensor).unwrap();
        tensor += 1;
        let values = std::thread::spawn(|| download.wait().unwrap()).join().unwrap();
        assert_eq!(values, Tensor::from_slice(&[1, 2, 3]));
    }
}

#[test]
fn a_missing_gpu_is_named() {
    assert!(!shim::cuda_has_bf16(99));
    assert!(shim::set_cuda_device(99).unwrap_err().to_string().contains("no GPU 99"));
}

#[test]
fn a_device_tells_how_long_its_work_took_and_how_much_memory_it_holds() -> anyhow::Result<()> {
    const BYTES: i64 = 1 << 26;
    let device = Device::cuda_if_available();
    let start = shim::Moment::now(device)?;
    let _held = Tensor::ones([BYTES], (Kind::Uint8, device));
    assert!(shim::Moment::now(device)?.seconds_since(&start)? > 0.0);
    assert!((BYTES as u64..shim::memory_limit(device)?).contains(&shim::memory_in_use(device)?));
    Ok(())
}
